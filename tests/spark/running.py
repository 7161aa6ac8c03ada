"""The command line within this process, so that it finds the session that is running."""

from typer.testing import CliRunner

from flowhawk.cli.app import app


def run(*arguments):
    result = CliRunner().invoke(app, [str(word) for word in arguments], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result
