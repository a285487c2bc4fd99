"""A package, so that its shared gateway stops when its tests are done."""
