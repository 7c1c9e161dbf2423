# Freezes R's design matrices for simulated data, as model_matrix.json.
# Run in this folder: Rscript model_matrix.R
library(splines)
set.seed(1)
simulate <- function(n, stretch) data.frame(
  y = round(rnorm(n), 2), x = round(rnorm(n) * stretch, 2), z = round(runif(n, 1, 5), 2),
  t = sample(1:12, n, TRUE), g = rep_len(c("b", "a", "c"), n), h = rep_len(c("u", "v"), n),
  k = rep_len(c(10, 10, 2, 2, 7), n)
)
train <- simulate(24, 1)
new <- simulate(4, 4)  # Reaches outside the splines' range.
formulas <- c(
  "y ~ 1", "y ~ x + z", "y ~ x - 1", "y ~ 0 + g + h", "y ~ x + g + 0", "y ~ -1 + x + 1", "y ~ .",
  "y ~ . - t - g", "y ~ (. - g - t - k)^2", "y ~ g * h", "y ~ x * g", "y ~ x:g", "y ~ g:x + z",
  "y ~ g/x", "y ~ g/h", "y ~ (g + h)/x", "y ~ x %in% g", "y ~ g + x %in% g", "y ~ 0 + g:h",
  "y ~ (x + z + t + h)^2", "y ~ (x + z + t + h)^3", "y ~ (x + z) * (t + h)", "y ~ (x + z):(t + k)",
  "y ~ x * z * h - x:z:h", "y ~ x:z + x:t + x", "y ~ x + x:g + x:h", "y ~ g * h * x",
  "y ~ I(t^2) + I(x^2 + 1) + I(-z^2) + I(2^-z)", "y ~ I(t %% 5) + I(t %/% 5) + I(x - z - t)",
  "y ~ log(z) + log(t, 10) + sqrt(z) + log1p(z) + exp(x) + abs(x)", "y ~ log(t, z) + log (z)",
  "y ~ sin(2 * pi * t / 12) + cos(2 * pi * t / 12)", "y ~ pmin(x, 0) + ceiling(z) + round(x, 1)",
  "y ~ I(x > 0 & z > 2) + I(x > 0 | t < 4) + I(!z > 3)", "y ~ ifelse(g == 'a', z, 0) + I(h != 'u')",
  "y ~ I(g %in% c('a', 'c')) + I(t %in% c(1, 2, 3))", "y ~ factor(k)", "y ~ as.factor(k):x",
  "y ~ relevel(factor(g), ref = 'c')", "y ~ factor(g, levels = c('c', 'a', 'b'))",
  "y ~ C(factor(g), contr.sum)", "y ~ C(factor(g), contr.helmert)", "y ~ C(factor(g), contr.poly)",
  "y ~ cut(z, c(0, 2, 3, Inf))", "y ~ cut(t, c(1, 4, 8, 12), right = FALSE, include.lowest = TRUE)",
  "y ~ scale(x) + scale(z, scale = FALSE) + scale(t, center = FALSE)", "y ~ poly(x, 3)",
  "y ~ poly(x, 2, raw = TRUE)", "y ~ poly(x, 2) * h", "y ~ poly(x, 2):poly(z, 2)",
  "y ~ bs(x, df = 5)", "y ~ bs(x, knots = c(-0.5, 0.5), degree = 2)", "y ~ bs(x)",
  "y ~ 0 + bs(x, df = 5, intercept = TRUE)", "y ~ ns(x, 3)", "y ~ ns(x, df = 1)",
  "y ~ ns(x, knots = 0, Boundary.knots = c(-1, 1))", "y ~ x + offset(log(z))"
)
freeze <- function(text) {
  frame <- model.frame(as.formula(text), train)
  terms <- terms(frame)
  design <- model.matrix(terms, frame)
  later <- suppressWarnings(model.frame(terms, new, xlev = .getXlevels(terms, frame)))
  later <- model.matrix(terms, later, contrasts.arg = attr(design, "contrasts"))
  t(unname(rbind(design, later)))
}
frozen <- list(train = train, new = new, matrices = sapply(formulas, freeze, simplify = FALSE))
writeLines(jsonlite::toJSON(frozen, dataframe = "columns", digits = I(10)), "model_matrix.json")
