"""`report.html`: one offline file for a run or a study."""
