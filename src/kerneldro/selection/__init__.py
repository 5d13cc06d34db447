"""Choose a radius, or any other setting, on rows that were left out of the fit."""
