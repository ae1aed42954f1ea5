"""Rules of docs/architecture.md that the compiler cannot enforce."""

import re
from collections import Counter
from pathlib import Path

ROOT = Path(__file__).parents[1]


def files_with(pattern):
    """The product's source files in which the pattern occurs outside a comment."""
    return {
        str(path.relative_to(ROOT))
        for folder in ["src", "cli", "python", "include"]
        for path in (ROOT / folder).rglob("*")
        if path.suffix in (".cpp", ".h")
        and re.search(pattern, re.sub("//.*", "", path.read_text()))
    }


def test_only_a_backends_own_folder_and_the_registry_know_it():
    folders = [path.name for path in (ROOT / "src/backends").iterdir() if path.is_dir()]
    assert folders
    for name in folders:
        knowing = files_with(f'"{name}"|"backends/{name}/')
        outside = {file for file in knowing if not file.startswith(f"src/backends/{name}/")}
        # The file formats give the default of their "engine" field.
        assert outside - {"src/formats/plan_scope.h"} == {"src/backends/registry.cpp"}
    assert {Path(file).parent.name for file in files_with("kDefaultEngine")} == {"formats"}


def test_the_library_never_forks_and_one_file_changes_the_environment():
    assert files_with(r"\bv?fork\(") == set()
    assert files_with(r"\b(setenv|unsetenv|putenv)\(") == {"src/base/environment.cpp"}


def test_no_two_headers_define_a_type_of_the_same_name():
    """Folders that never include each other still link together, and would mix the two up."""
    names = [
        (re.search(r"^namespace (\S+)", text, re.M)[1], name)
        for text in map(Path.read_text, (ROOT / "src").rglob("*.h"))
        for name in re.findall(r"^(?:struct|class|enum class) (\w+)[^;\n]*\{", text, re.M)
    ]
    assert [name for name, count in Counter(names).items() if count > 1] == []
