"""The files of a data folder: archives, tables, and the names in them."""
