"""A search's record in other forms: the saved run, the page and graphs."""
