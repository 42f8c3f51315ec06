# Runs one throwaway mongod until standard input closes.
# Arguments: PROGRAM CLUSTER_DIR SOCKET_DIR [SERVER_ARGUMENT...]
program=$1 cluster=$2 sockets=$3
shift 3

# A signal sent to every process must not leave the server unwatched.
trap '' HUP INT TERM
exec 3<&0 </dev/null

mkdir "$cluster/data" || exit
# Descriptor 4 keeps the janitor waiting for the server, which logs to its standard output.
"$program" --dbpath "$cluster/data" --bind_ip "$sockets/mongod.sock" --nounixsocket "$@" 3<&- 4>&1 >&2 &
server=$!

# Its files are about to be removed, so there is nothing for a clean shutdown to save.
{
    read -r _ <&3
    kill -KILL "$server"
} >/dev/null 2>&1 &
watcher=$!

wait "$server" 2>/dev/null
kill -KILL "$watcher" 2>/dev/null
wait "$watcher" 2>/dev/null
