SELECT pg_notify('channel_1', txid_current()::text);
