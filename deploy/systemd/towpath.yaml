# /etc/towpath/towpath.yaml. As it stands: one node, on loopback. `towpath serve --help` lists the keys.

data-dir: /var/lib/towpath
admin-password-file: /etc/towpath/admin-password
cluster-secret-file: /etc/towpath/cluster-secret

# For a cluster. `cluster` lists the founders, and never changes. Later nodes join through them.
# With towpath@.service, leave out the id and the addresses of one node: node-ID.env has those.
#node-id: 1
#cluster: 1=broker-1:7402,2=broker-2:7402,3=broker-3:7402
#join-founders: true
#advertise-peer: broker-1:7402
#listen: 0.0.0.0:7400
#http-listen: 0.0.0.0:7401
#peer-listen: 0.0.0.0:7402
#tls-cert: /etc/towpath/cert.pem
#tls-key: /etc/towpath/key.pem
