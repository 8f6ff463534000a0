#!/bin/sh
# Usage: post.sh KEY ENTRY.json, with ONCEBOOK_URL and ONCEBOOK_TOKEN set.
# The key comes from the order or invoice, never from the clock, so a rerun repeats it too.
set -eu
reply=$(mktemp)
trap 'rm -f "$reply"' EXIT

for pause in 1 1 2 4 8 16 30 30; do
    # The token goes through standard input, where other users of the machine cannot see it.
    status=$(printf 'Authorization: Bearer %s' "$ONCEBOOK_TOKEN" |
        curl --silent --max-time 30 --output "$reply" --write-out '%{http_code}' --header @- \
            --header "Idempotency-Key: $1" --header 'Content-Type: application/json' \
            --data-binary "@$2" "$ONCEBOOK_URL/v1/entries") || status=000
    case $status in
    000 | 408 | 409 | 429 | 5??) sleep "$pause" ;;
    2??) cat "$reply" && exit 0 ;;
    401 | 403) cat "$reply" >&2 && break ;; # It says nothing about earlier attempts.
    *) cat "$reply" >&2 && exit 2 ;;
    esac
done
echo "The outcome is unknown. Run this again with the same key." >&2
exit 3
