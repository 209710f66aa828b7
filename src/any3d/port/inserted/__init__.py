"""Code that is written into an extension's build script, which cannot rely on importing anything from beside it.

All that follows a module's docstring is inserted, so each stands alone and uses only names that no script has.
"""
