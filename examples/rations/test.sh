failures=0

# In a shell of its own, so that the code under test cannot end this one.
expect() {
  local got
  got=$(source src/rations.sh && bales_for "$1")
  [[ $got == "$2" ]] && return
  echo "FAIL: $1 sheep need $2 bales, not $got"
  failures=$((failures + 1))
}

expect 0 0
expect 12 1
expect 13 2
expect 100 9

echo "$failures failed"
exit $((failures > 0))
