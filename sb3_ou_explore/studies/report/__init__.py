"""Reading finished runs back, as verdicts, tables, plots and a page."""
