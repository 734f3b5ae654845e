"""Images, array files and the saved format. This layer knows only arrays and metadata."""
