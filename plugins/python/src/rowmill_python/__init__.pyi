from .loading import load_function as load_function
