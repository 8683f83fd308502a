#!/bin/sh
# Puts RareCam in this user's applications menu. Run it again after moving the folder.
set -eu
here=$(cd "$(dirname "$0")" && pwd)
menu=${XDG_DATA_HOME:-$HOME/.local/share}/applications

# A desktop entry escapes once for the command line, and again for the file.
program=$(printf '%s' "$here/RareCam" | sed 's/["`$\\]/\\&/g; s/\\/\\\\/g; s/%/%%/g')
icon=$(printf '%s' "$here/rarecam.png" | sed 's/\\/\\\\/g')
mkdir -p "$menu"
{
    grep -v -e '^Exec=' -e '^Icon=' "$here/rarecam.desktop"
    printf 'Exec="%s"\nIcon=%s\n' "$program" "$icon"
} > "$menu/rarecam.desktop"
echo "RareCam is now in the applications menu."
