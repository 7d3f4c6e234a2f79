"""kubectl takes `-n` and its like before the command's name too, which aliases rely on."""

_WITH_VALUE = ("-n", "--namespace", "--context", "--kubeconfig")


def command_first(args: list[str]) -> list[str]:
    """Moves the command's name in front of such options."""
    index = 0
    while index < len(args) and args[index].startswith(_WITH_VALUE):
        index += 2 if args[index] in _WITH_VALUE else 1
    return [args[index], *args[:index], *args[index + 1 :]] if index < len(args) else args
