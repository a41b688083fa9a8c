"""The process that touches one desktop. The server can kill it, so nothing in here can hang the server."""
