import io.camunda.client.CamundaClient;
import io.camunda.client.api.command.ProblemException;
import io.camunda.client.api.response.ActivatedJob;
import io.camunda.client.api.search.enums.IncidentState;
import io.camunda.client.api.search.enums.ProcessInstanceState;
import io.camunda.zeebe.model.bpmn.Bpmn;
import java.io.File;
import java.net.URI;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.function.Supplier;

/** Takes one instance through each thing that Seawall does with Camunda, and fails on an answer that the client does not expect. */
public class Drive {
    private static CamundaClient client;
    private static String process;

    public static void main(String[] arguments) throws InterruptedException {
        // The client's threads would keep a failed run alive.
        Thread.setDefaultUncaughtExceptionHandler((thread, error) -> {
            error.printStackTrace();
            System.exit(1);
        });
        process = arguments[1];
        client = CamundaClient.newClientBuilder().restAddress(URI.create(arguments[0])).preferRestOverGrpc(true)
                .applyEnvironmentVariableOverrides(false).build();
        for (String model : List.of("other.bpmn", "process.bpmn")) {
            Bpmn.validateModel(Bpmn.readModelFromFile(new File(model)));
            expect(1, client.newDeployResourceCommand().addResourceFile(model).execute().getProcesses().size());
        }
        long instance = client.newCreateInstanceCommand().bpmnProcessId(process).latestVersion()
                .variables(Map.of("order", process)).tags("seawall:" + process).execute().getProcessInstanceKey();

        ActivatedJob first = take("work", 500);
        expect(List.of(instance, 3, process), List.of(first.getProcessInstanceKey(), first.getRetries(), first.getVariable("order")));
        ActivatedJob lapsed = take("work", 30_000);
        expect(List.of(first.getKey(), 3), List.of(lapsed.getKey(), lapsed.getRetries()));
        client.newUpdateTimeoutCommand(lapsed).timeout(Duration.ofSeconds(30)).execute();
        client.newFailCommand(lapsed).retries(2).retryBackoff(Duration.ofMillis(100)).errorMessage("down").variable("tries", 1).execute();
        ActivatedJob again = take("work", 30_000);
        expect(List.of(2, 1), List.of(again.getRetries(), again.getVariable("tries")));

        client.newFailCommand(again).retries(0).errorMessage("still down").execute();
        refused(409, () -> client.newCompleteCommand(again).execute());
        long incident = first(() -> client.newIncidentSearchRequest()
                .filter(filter -> filter.jobKey(again.getKey()).state(IncidentState.ACTIVE)).execute().items()).getIncidentKey();
        client.newUpdateRetriesCommand(again).retries(3).execute();
        client.newResolveIncidentCommand(incident).execute();

        client.newThrowErrorCommand(take("work", 30_000)).errorCode("UNKNOWN_EXTERNAL_OUTCOME").errorMessage("lost").execute();
        Runnable publish = () -> client.newPublishMessageCommand().messageName("settled").correlationKey(process).messageId(process)
                .timeToLive(Duration.ofHours(1)).variable("settled", true).execute();
        publish.run();
        refused(409, publish);
        ActivatedJob resumed = take("work", 30_000);
        client.newCompleteCommand(resumed).variable("paid", true).execute();
        refused(404, () -> client.newCompleteCommand(resumed).execute());
        ActivatedJob last = take("after", 30_000);
        expect(Map.of("order", process, "settled", true, "paid", true), last.getVariablesAsMap());
        client.newCompleteCommand(last).execute();
        expect(instance, first(() -> client.newProcessInstanceSearchRequest().filter(filter -> filter.tags("seawall:" + process)).execute()
                .items().stream().filter(found -> found.getState() == ProcessInstanceState.COMPLETED).toList()).getProcessInstanceKey());
        client.close();
    }

    private static ActivatedJob take(String task, long leaseMillis) throws InterruptedException {
        return first(() -> client.newActivateJobsCommand().jobType(process + "-" + task).maxJobsToActivate(1).workerName("java")
                .timeout(Duration.ofMillis(leaseMillis)).requestTimeout(Duration.ofSeconds(1)).execute().getJobs());
    }

    private static <T> T first(Supplier<List<T>> ask) throws InterruptedException {
        for (int round = 0; round < 60; round++) {
            List<T> found = ask.get();
            if (!found.isEmpty()) {
                return found.get(0);
            }
            Thread.sleep(500);
        }
        throw new AssertionError("nothing was found");
    }

    private static void refused(int status, Runnable command) {
        try {
            command.run();
        } catch (ProblemException problem) {
            expect(status, problem.code());
            return;
        }
        throw new AssertionError("it was not refused with " + status);
    }

    private static void expect(Object wanted, Object found) {
        if (!Objects.equals(wanted, found)) {
            throw new AssertionError("wanted " + wanted + ", found " + found);
        }
    }
}
