# Writes test_eigen_mclust.json. Run from the repository root with Rscript.
suppressMessages(library(mclust))
penguins <- read.csv("data/penguins.csv")
penguins <- penguins[complete.cases(penguins[, 3:6]), ]
z <- unmap(penguins$species)
codes <- mclust.options("emModelNames")
control <- emControl(tol = c(1e-12, 1e-12), itmax = c(1e5, 1e5))
steps <- function(x) sapply(codes, simplify = FALSE, function(code) {
  sigma <- mstep(x, code, z, control = control)$parameters$variance$sigma
  aperm(unname(sigma), c(3, 1, 2))
})
counts <- function(k, d) sapply(codes, simplify = FALSE, function(code) {
  nMclustParams(code, d, k) - k * d - (k - 1)
})
x <- as.matrix(penguins[, 3:6])
jsonlite::write_json(
  list(
    mclust = as.character(packageVersion("mclust")),
    raw = steps(x), standardized = steps(scale(x)),
    counts = list("3,4" = counts(3, 4), "1,2" = counts(1, 2), "7,11" = counts(7, 11))
  ),
  "tests/covariance/test_eigen_mclust.json", digits = I(12), auto_unbox = TRUE
)
