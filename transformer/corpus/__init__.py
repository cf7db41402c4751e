"""Reading the files that users have, in any format, as aligned rows of text."""
