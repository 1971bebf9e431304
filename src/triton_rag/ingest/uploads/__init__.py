"""Documents that applications put, change and delete, beside those that `index` mirrors."""
