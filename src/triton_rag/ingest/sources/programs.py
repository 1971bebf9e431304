"""Runs git and rclone."""

import os
import subprocess


def run_program(
    *command: str, send: str = "", output: int = subprocess.PIPE, **variables: str
) -> subprocess.CompletedProcess[bytes]:
    """Raises OSError, with the program's own words, if it fails."""
    done = subprocess.run(
        command, input=os.fsencode(send), stdout=output, stderr=subprocess.PIPE, env=os.environ | variables
    )
    if done.returncode:
        raise OSError(" ".join(os.fsdecode(done.stderr).split())[-2000:])
    return done


def run_git(*arguments: str, output: int = subprocess.PIPE, **variables: str) -> str:
    # In a partial clone, a fetch for a missing object can start another without end.
    variables |= {"GIT_TERMINAL_PROMPT": "0", "GIT_NO_LAZY_FETCH": "1"}
    done = run_program("git", *arguments, send="", output=output, **variables)
    return os.fsdecode(done.stdout or b"")
