"""Judge what a hook recorded: record, plan, evaluate, judge, report. No framework is imported here."""
