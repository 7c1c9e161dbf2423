# Mclust's default search, with the log-likelihood of each cell recovered from its BIC.
suppressPackageStartupMessages(library(mclust))

Mclust(head(data, 100), G = 1:2, verbose = FALSE)

begin()
for (repetition in 1:3) {
  seconds <- system.time(fit <- Mclust(data, G = settings$k, verbose = FALSE))[["elapsed"]]
  cells <- expand.grid(k = settings$k, model = colnames(fit$BIC), stringsAsFactors = FALSE)
  n_params <- mapply(nMclustParams, cells$model, ncol(data), cells$k)
  cells$llf <- unname(as.vector(fit$BIC) + n_params * log(nrow(data))) / 2
  report(
    seconds = seconds, llf = fit$loglik, cells = cells,
    chosen = list(model = fit$modelName, k = fit$G)
  )
  if (seconds > settings$long) break
}
