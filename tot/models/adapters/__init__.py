"""Other libraries' models as a `Model`. A library is imported only for an object of its own."""
