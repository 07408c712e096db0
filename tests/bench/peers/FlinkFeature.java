import java.time.Duration;
import java.util.Locale;
import org.apache.flink.api.common.accumulators.LongCounter;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.functions.*;
import org.apache.flink.api.common.state.*;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.api.java.functions.KeySelector;
import org.apache.flink.connector.file.src.FileSource;
import org.apache.flink.core.fs.Path;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.core.*;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.streaming.api.functions.sink.v2.DiscardingSink;
import org.apache.flink.streaming.api.windowing.assigners.*;
import org.apache.flink.util.Collector;

/**
 * FlinkFeature "NAME BY SIZE STEP DELAY RIGHT" FILE SCRATCH BACKEND: the costliest topologies of features/keyed.rs. Each
 * emits numbers, whose total is printed. Unlike there, all windows close when the input ends.
 */
public class FlinkFeature {
    public static class Event {
        public long ts, bytes;
        public int status;
        public String url, user;
    }

    public static void main(String[] args) throws Exception {
        String[] feature = args[0].split(" ");
        String by = feature[1], file = args[1];
        Duration size = millis(feature[2]), step = millis(feature[3]), delay = millis(feature[4]);
        int right = Integer.parseInt(feature[5]);
        var env = StreamExecutionEnvironment.createLocalEnvironment(2, FlinkPeer.config(args[2], args[3]));
        // Only a single reader keeps the order of the file.
        var source = FileSource.forRecordStreamFormat(new FlinkPeer.Blocks(), new Path(file))
                .setFileEnumerator(() -> (paths, wanted) -> FlinkPeer.splits(file, 1))
                .build();
        DataStream<Event> events = env.fromSource(source, WatermarkStrategy.noWatermarks(), "read").setParallelism(1)
                .flatMap(new Events()).setParallelism(1)
                .assignTimestampsAndWatermarks(WatermarkStrategy.<Event>forBoundedOutOfOrderness(delay)
                        .withTimestampAssigner((event, none) -> event.ts));
        KeySelector<Event, String> key = event -> by.equals("url") ? event.url : by.equals("user") ? event.user : "all";
        var keyed = events.keyBy(key, Types.STRING);
        DataStream<Long> numbers = switch (feature[0]) {
            case "map" -> keyed.map(new IsNewUser());
            case "tumbling" -> keyed.window(TumblingEventTimeWindows.of(size)).aggregate(new Count());
            case "sliding" -> keyed.window(SlidingEventTimeWindows.of(size, step)).aggregate(new Count());
            case "left-window-join" -> events.filter(event -> event.status < right).setParallelism(1)
                    .coGroup(events.filter(event -> event.status >= right).setParallelism(1))
                    .where(key, Types.STRING).equalTo(key, Types.STRING)
                    .window(TumblingEventTimeWindows.of(size))
                    .apply(new LeftJoin());
            default -> throw new IllegalArgumentException(feature[0]);
        };
        numbers.flatMap(new Total()).sinkTo(new DiscardingSink<>());

        var result = env.execute(feature[0]);
        System.out.printf(Locale.ROOT, "total=%d seconds=%.3f%n",
                result.<Long>getAccumulatorResult("total"), result.getNetRuntime() / 1e3);
    }

    static Duration millis(String number) { return Duration.ofMillis(Long.parseLong(number)); }

    static class Events implements FlatMapFunction<byte[], Event> {
        public void flatMap(byte[] block, Collector<Event> out) throws Exception {
            var event = new Event();
            try (JsonParser parser = FlinkPeer.Events.JSON.createParser(block)) {
                while (parser.nextToken() == JsonToken.START_OBJECT) {
                    for (String field; (field = parser.nextFieldName()) != null; ) {
                        switch (field) {
                            case "ts" -> event.ts = parser.nextLongValue(0);
                            case "url" -> event.url = parser.nextTextValue();
                            case "user" -> event.user = parser.nextTextValue();
                            case "status" -> event.status = parser.nextIntValue(0);
                            default -> event.bytes = parser.nextLongValue(0);
                        }
                    }
                    out.collect(event);
                }
            }
        }
    }

    static class IsNewUser extends RichMapFunction<Event, Long> {
        transient MapState<String, Boolean> users;

        public void open(OpenContext context) {
            users = getRuntimeContext().getMapState(new MapStateDescriptor<>("users", Types.STRING, Types.BOOLEAN));
        }

        public Long map(Event event) throws Exception {
            if (users.contains(event.user)) return 0L;
            users.put(event.user, true);
            return 1L;
        }
    }

    static class Count implements AggregateFunction<Event, Long, Long> {
        public Long createAccumulator() { return 0L; }

        public Long add(Event event, Long count) { return count + 1; }

        public Long getResult(Long count) { return count; }

        public Long merge(Long one, Long other) { return one + other; }
    }

    static class LeftJoin implements CoGroupFunction<Event, Event, Long> {
        public void coGroup(Iterable<Event> lefts, Iterable<Event> rights, Collector<Long> out) {
            for (Event left : lefts) {
                if (!rights.iterator().hasNext()) out.collect(1L);
                for (Event right : rights) out.collect(1L);
            }
        }
    }

    static class Total extends RichFlatMapFunction<Long, Long> {
        final LongCounter total = new LongCounter();

        public void open(OpenContext context) { getRuntimeContext().addAccumulator("total", total); }

        public void flatMap(Long number, Collector<Long> out) { total.add(number); }
    }
}
