"""Walk-forward scores of predictors."""
