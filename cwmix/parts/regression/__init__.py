"""Parts that give the law of the response given the predictors."""
