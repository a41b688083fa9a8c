"""Works with the person's own repositories: their status, commits, merges, pushes and pull requests.

A repository's hooks and settings can run programs. So git runs either in the session's sandbox, or through `isolated`,
which obeys none of them.
"""
