"""Parts that give the law of the modelled variables."""
