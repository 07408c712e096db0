import static java.nio.charset.StandardCharsets.UTF_8;

import com.fasterxml.jackson.core.*;
import java.io.*;
import java.util.function.ObjLongConsumer;
import java.util.zip.CRC32;

/** The three jobs, for the Storm and Kafka Streams peers. */
record Jobs(String name) implements Serializable {
    static final JsonFactory JSON = new JsonFactory();
    static long keys, total, checksum;

    /** Whether records must be applied in file order. If not, partial counts can be added up. */
    boolean ordered() { return name.equals("sessions"); }

    /** Emits ("url hour", 1), (word, 1) or (user, ts) for whole lines. */
    void parse(byte[] lines, ObjLongConsumer<String> emit) {
        if (name.equals("wordcount")) {
            for (int start = 0, end = 0; end <= lines.length; end++) {
                if (end < lines.length && lines[end] != ' ' && lines[end] != '\n') continue;
                if (end > start) emit.accept(new String(lines, start, end - start, UTF_8), 1);
                start = end + 1;
            }
            return;
        }
        boolean byUser = ordered();
        try (JsonParser parser = JSON.createParser(lines)) {
            while (parser.nextToken() == JsonToken.START_OBJECT) {
                String key = null;
                long ts = 0;
                for (String field; (field = parser.nextFieldName()) != null; ) {
                    if (field.equals("ts")) ts = parser.nextLongValue(0);
                    else if (field.equals(byUser ? "user" : "url")) key = parser.nextTextValue();
                    else if (parser.nextToken().isStructStart()) parser.skipChildren();
                }
                emit.accept(byUser ? key : key + " " + ts / 3_600_000, byUser ? ts : 1);
            }
        } catch (IOException error) {
            throw new UncheckedIOException(error);
        }
    }

    /** The state is {count, 0} or {sessions, greatest ts}, and null at first. */
    long[] apply(long[] state, long value) {
        if (state == null) return ordered() ? new long[] {1, value} : new long[] {value, 0};
        if (ordered()) {
            if (value > state[1] + 1_800_000) state[0]++;
            state[1] = Math.max(state[1], value);
        } else {
            state[0] += value;
        }
        return state;
    }

    void digest(String key, long count) {
        boolean hourly = name.equals("pageviews");
        int cut = hourly ? key.lastIndexOf(' ') : key.length();
        var crc = new CRC32();
        crc.update(key.substring(0, cut).getBytes(UTF_8));
        keys++;
        total += count;
        checksum += crc.getValue() * (1 + (hourly ? Long.parseLong(key.substring(cut + 1)) : 0)) * count;
    }

    static void report(long nanoseconds) {
        System.out.printf(java.util.Locale.ROOT, "keys=%d total=%d checksum=%016x seconds=%.3f%n", keys, total, checksum, nanoseconds / 1e9);
        Runtime.getRuntime().halt(0);
    }
}
