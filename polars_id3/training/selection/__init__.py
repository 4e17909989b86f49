"""Growing trees on copies of the rows, to score them on the rows that were held out."""
