"""Where PGN bytes come from: files, archives, standard input, URLs and Hub rows."""
