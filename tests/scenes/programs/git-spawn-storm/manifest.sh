# shellcheck shell=bash
cd repo || exit
if [ -n "$FIXED" ]; then exec git -c safe.directory='*' hash-object -- *.txt; fi
for file in *.txt; do
    echo "$(basename "$file") $(git -c safe.directory='*' hash-object "$file" | cut -c1-8)"
done
