"""Studies: tasks × arms × seeds, run in parallel, summarised and drawn."""
