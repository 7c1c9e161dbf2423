# A peer's default call, once per seed: Mclust for mixtures of distributions, else flexmix.
suppressPackageStartupMessages({
  library(flexmix)
  library(mclust)
})

one_fit <- function() {
  if (settings$peer == "mclust") {
    fit <- Mclust(data, G = settings$k, modelNames = settings$covariance, verbose = FALSE)
    return(fit$classification)
  }
  weights <- if (!is.null(settings$concomitant)) FLXPmultinom(as.formula(settings$concomitant))
  clusters(flexmix(as.formula(settings$formula),
    data = data, k = settings$k, model = FLXMRglm(family = settings$family), concomitant = weights
  ))
}

begin()
for (seed in seq_len(settings$seeds)) {
  set.seed(seed)
  report(labels = tryCatch(suppressWarnings(one_fit()), error = function(e) NULL))
}
