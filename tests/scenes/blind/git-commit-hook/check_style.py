import ast
import sys
from pathlib import Path


def has_bare_except(path: Path) -> bool:
    tree = ast.parse(path.read_text())
    return any(isinstance(node, ast.ExceptHandler) and node.type is None for node in ast.walk(tree))


faulty = [name for name in sys.argv[1:] if has_bare_except(Path(name))]
if faulty:
    sys.exit(f"bare except in {', '.join(faulty)}")
