BEGIN;
INSERT INTO test VALUES (1);
NOTIFY benchmark_channel, 'transaction_completed';
COMMIT;
