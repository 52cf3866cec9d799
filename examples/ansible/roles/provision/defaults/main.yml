# Files that the profile names, such as rules. Each is put beside it, under its own name.
provision_files: []
