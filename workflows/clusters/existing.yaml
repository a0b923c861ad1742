# A Dask scheduler that is already running. Give its workers one thread each.
kind: existing
address: tls://127.0.0.1:8786
tls: {ca: ca.pem, cert: client.pem, key: client.key}
