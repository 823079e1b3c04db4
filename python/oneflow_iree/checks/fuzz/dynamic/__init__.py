"""Random programs that compute with their sizes, compiled once and called at many sizes."""
