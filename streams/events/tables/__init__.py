"""Order-line exports, click logs and catalogues. Only this package imports polars."""
