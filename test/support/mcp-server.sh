# An MCP server over stdio, in bash, so that it starts quickly under any driver. Each tool does what its name says.
echo "starting up, on the wrong stream"
tools="count variable fetch grow die hang flood swell"
count=0
say() { printf '{"jsonrpc":"2.0",%s}\n' "$1"; }
answer() { say "\"id\":$id,\"result\":$1"; }
text() { answer "{\"content\":[{\"type\":\"text\",\"text\":\"$1\"}]}"; }
field() { [[ $line =~ \"$1\":\"?([^\",}]*) ]] && REPLY=${BASH_REMATCH[1]}; }

while read -r line; do
  field id && id=$REPLY || continue
  field method
  case $REPLY in
    initialize) answer '{"protocolVersion":"2025-06-18","capabilities":{"tools":{"listChanged":true}},"serverInfo":{"name":"bash","version":"1"}}' ;;
    tools/list) printf -v list '{"name":"%s","inputSchema":{"type":"object"}},' $tools; answer "{\"tools\":[${list%,}]}" ;;
    tools/call)
      field name
      case $REPLY in
        count) echo $((++count)) >>counted; text $count ;;
        variable) field of; text "${!REPLY}" ;;
        fetch) field url; text "$(curl -sS -H "authorization: Bearer $TOKEN" -d x "$REPLY" 2>&1)" ;;
        grow) tools+=" grown"; say '"method":"notifications/tools/list_changed"'; text grew ;;
        grown) text "is grown" ;;
        die) echo "out of luck" >&2; exit 3 ;;
        hang) touch hanging; sleep 300 ;;
        swell) answer "{\"structuredContent\":[$(yes 1e20, | head -n 1000000 | tr -d '\n')1]}" ;;
        flood) head -c 20000000 /dev/zero ;;
      esac ;;
  esac
done
