# Runs a private desktop until its X server ends. Arguments: the folder for its sockets, and AT-SPI's registry.
here=${BASH_SOURCE[0]%/*}
trap 'rm -rf "$1"; trap "" TERM; kill 0' EXIT

screen=(-screen 0 1280x800x24 -dpi 96)
exec 3< <(exec Xvfb "$DISPLAY" -displayfd 1 -nolisten tcp -nolisten local -noreset "${screen[@]}" -auth "$XAUTHORITY")
xvfb=$!
exec 4< <(exec dbus-daemon --nofork --print-address=1 --config-file="$here/bus.conf" --address="$AT_SPI_BUS_ADDRESS")
read -r _ <&3 && read -r _ <&4 || exit 1

"$2" &
XDG_CONFIG_HOME=$here openbox --sm-disable &
echo "ready on $DISPLAY"
wait "$xvfb"
