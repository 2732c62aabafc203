"""The release gate: baselines, the rules, and the verdict in the forms that CI shows."""
