\set channel random(0, 999)
LISTEN channel_:channel;
UNLISTEN channel_:channel;
