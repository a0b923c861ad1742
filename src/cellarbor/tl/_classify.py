classify = None
