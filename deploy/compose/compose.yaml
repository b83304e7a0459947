# A small cluster on one Docker host: PostgreSQL, SeaweedFS, a replica and two nodes.
# docs/cluster.md says how to make the image and the .env file.
name: numinous

x-member: &member
  image: ${NUMINOUS_IMAGE:-numinous}
  restart: unless-stopped
  init: true
  secrets: [sealing-key]
  environment:
    NUMINOUS_API_KEY: ${NUMINOUS_API_KEY:?}
    NUMINOUS_JOIN_TOKEN: ${NUMINOUS_JOIN_TOKEN:?}
    PGPASSWORD: ${PGPASSWORD:?}
    AWS_ACCESS_KEY_ID: numinous
    AWS_SECRET_ACCESS_KEY: ${S3_PASSWORD:?}

x-database: &database --database=postgres://numinous@postgres/numinous
x-blobs: &blobs --blobs=s3://numinous/cluster?endpoint=http://s3:8333&region=us-east-1
x-sealing-key: &sealing-key --sealing-key=/run/secrets/sealing-key

x-node: &node
  <<: *member
  command: [serve, --role=node, "--join=control:8401", *database, *blobs, *sealing-key]
  user: root
  privileged: true
  stop_grace_period: 30m # to suspend and upload its sandboxes
  depends_on: [control]

services:
  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: numinous
      POSTGRES_PASSWORD: ${PGPASSWORD:?}
    healthcheck:
      test: pg_isready --host 127.0.0.1 --username numinous
      interval: 2s
      start_period: 2m
    volumes: ["postgres:/var/lib/postgresql/data"]

  s3:
    image: chrislusf/seaweedfs:4.18
    restart: unless-stopped
    # It makes the bucket at the first upload.
    command: server -s3 -master.peers=none
    environment:
      AWS_ACCESS_KEY_ID: numinous
      AWS_SECRET_ACCESS_KEY: ${S3_PASSWORD:?}
    volumes: ["s3:/data"]

  control:
    <<: *member
    command: [serve, --role=control, "--listen=:8400", *database, *blobs, *sealing-key]
    ports: ["127.0.0.1:8400:8400"]
    depends_on:
      postgres: {condition: service_healthy}
      s3: {condition: service_started}

  node1:
    <<: *node
    hostname: node1
    volumes: ["node1:/var/lib/numinous"]

  node2:
    <<: *node
    hostname: node2
    volumes: ["node2:/var/lib/numinous"]

secrets:
  sealing-key: {environment: SEALING_KEY}

volumes:
  postgres:
  s3:
  node1:
  node2:
