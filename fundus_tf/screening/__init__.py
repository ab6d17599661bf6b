"""The four tasks over a folder: quality, retinopathy grade, disease and vessels."""
