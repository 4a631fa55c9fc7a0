use super::installed;
use crate::harness::File;

#[test]
#[ignore = "needs perf_event_open and .ci/runtimes"]
fn methods_are_named_and_the_map_is_removed() {
    let file = File::with_program("Work.cs");
    let root = installed("dotnet-sdk-10/lib/dotnet");
    let settings =
        r#"{"runtimeOptions": {"framework": {"name": "Microsoft.NETCore.App", "version": "10.0.0"}}}"#;
    std::fs::write(file.beside("Work.runtimeconfig.json"), settings).unwrap();
    // The compiler is run by itself, since `dotnet build` would look for packages on the network.
    let (printed, messages) = file.script(&format!(
        "export DOTNET_SYSTEM_GLOBALIZATION_INVARIANT=1 DOTNET_EnableDiagnostics_IPC=0
        {root}/dotnet {root}/sdk/*/Roslyn/bincore/csc.dll -nologo -optimize -out:Work.dll Work.cs \
            $(printf -- '-r:%s ' {root}/packs/Microsoft.NETCore.App.Ref/*/ref/*/System.{{Runtime,Console}}.dll) >&2
        runlane record -o trace -- sh -c 'echo $$; exec {root}/dotnet Work.dll'"
    ));
    assert!(messages.contains("DOTNET_PerfMapEnabled=3"), "{messages}");
    file.assert_finding("", "compute", &["mostly in Work.HashRows"]);
    assert!(!std::fs::exists(format!("/tmp/perf-{}.map", printed.lines().next().unwrap())).unwrap());
}
