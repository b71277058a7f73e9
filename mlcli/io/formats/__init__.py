"""Reading and writing the file formats other than CSV. Each is imported only when it is used."""
