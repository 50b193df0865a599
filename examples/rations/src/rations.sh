# Prints how many bales of hay a flock needs. A bale feeds 12 sheep, and no sheep goes hungry.
bales_for() {
  local sheep=$1
  echo $((sheep / 12))
}
