"""What several workflows use: the loop, findings, requests and prompt parts."""
